"""The bundled walk through the whole benchmark."""
