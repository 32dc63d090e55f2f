# A road user, in camera pixels. x and y are its top left corner.

float32 x
float32 y
float32 width
float32 height
float32 score   # From 0 to 1.
uint8 class_id  # The id of a SemanticClass.
