"""The agent, and the state of a cluster from agents, Prometheus, Ray, exo or a file."""
