"""What the user wrote: settings, model files and their order."""
