"""What brokers, job shells and their helpers say to each other. It travels in the frames of `lwj.wire`."""
