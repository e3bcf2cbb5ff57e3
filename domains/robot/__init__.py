"""The robot protocol, and what works with any robot."""
