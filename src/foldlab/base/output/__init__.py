"""The one owner of output.

It checks everything before it changes anything. A result that replaces another is built beside it, and then swapped in.
Only files that foldlab's own record lists are deleted. Unfinished work continues if all that makes it is the same.
"""
