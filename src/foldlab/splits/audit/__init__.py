"""The statistical verification of a split (NanoFold, section 3.3 and appendix A.1)."""
