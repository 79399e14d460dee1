"""Reading people's images and arrays as examples for a task."""
