"""Sends one random sequence of requests to both servers, and compares all that they show."""
