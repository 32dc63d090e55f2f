# The classes of the model that makes the masks.

uint8 IGNORED=255  # In a mask: a pixel of the vehicle's own body.

string model
SemanticClass[] classes
