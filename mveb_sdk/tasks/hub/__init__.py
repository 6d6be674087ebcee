"""Loading the data of a task file, from the Hugging Face Hub or from a local folder."""
