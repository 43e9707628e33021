"""The classical learners with which `learn` corrects the network, and their storage. Running them needs only NumPy."""
