"""What runs, requests and journals are, and what happens next. No I/O."""
