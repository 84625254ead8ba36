"""The forms that adapters write and engines read: forests, networks and links."""
