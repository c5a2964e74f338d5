"""Step tokens: a discrete-state backbone model (Park and Levitt 1995; Kolodny et al. 2002), fitted in closed loop.

Unit i is C(i), O(i), N(i+1) and CA(i+1). Its frame has the origin on that CA, x along N to CA, and C in the xy plane.
A code is a unit's 12 coordinates in the frame of the unit before. A frame is 12 numbers: three axes and the origin.
"""
