"""How work is run: tiles that fit in memory, threads, exact products, and the choice of kernel."""
