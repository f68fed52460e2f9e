"""The classes of `maskscope.app.api`. Their modules are private."""
