"""Questions about whole regions of inputs, where several features move at once."""
