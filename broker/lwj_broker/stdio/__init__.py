"""Jobs' output and input as clients reach them. Rank 0's shell writes the spools; this tells the readers."""
