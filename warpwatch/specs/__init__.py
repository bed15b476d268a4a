"""What a spec names, as the command line, the client and a worker all read it."""
