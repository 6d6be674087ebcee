"""What a machine can do, measured without the network."""
