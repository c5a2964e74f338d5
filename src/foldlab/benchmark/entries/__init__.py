"""What a run is made from: a recipe, the hooks that it names, and a template for new ones."""
