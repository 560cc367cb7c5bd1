"""From records of text to typed rows, in the engine and without loss. Files and Kafka share it."""
