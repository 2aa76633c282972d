"""Hides pandas from the programs that tests start. PyArrow would spend time loading it."""

raise ImportError("Creditline does not install pandas")
