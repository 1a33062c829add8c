"""The adapter and driver for any agent that implements the Agent Client Protocol (ACP)."""
