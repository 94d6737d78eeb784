"""What is fitted. Models take arrays, or a stream of them, and never event files."""
