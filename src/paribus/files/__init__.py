"""Tables, images and saved results on disk. Plain data in and out."""
