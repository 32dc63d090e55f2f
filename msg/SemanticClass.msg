# What one value in a mask means.

uint8 id
string name
string category
uint8 red
uint8 green
uint8 blue
