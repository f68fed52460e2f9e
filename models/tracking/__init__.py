"""The state that any tracker needs: objects, their prompts, and the masks tracked so far."""
