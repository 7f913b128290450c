"""PAN's Voight-Kampff task: did a machine write this, and which passages?"""
