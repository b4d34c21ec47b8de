"""The module's panel: wiring between the Designer file's widgets and the logic. Needs the application."""
