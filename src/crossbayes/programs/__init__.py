"""Programs as their authors wrote them, behind one interface."""
