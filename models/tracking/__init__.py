"""What any tracker needs: objects, their prompts, and the masks tracked so far."""
