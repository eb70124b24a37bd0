"""Objects path-traced into a photo, by differential rendering (Debevec, 1998).

Lengths here are in units of the object's size. It stands on the ground, y = 0, at the origin, in a level frame.
"""
