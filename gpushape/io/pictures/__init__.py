"""From a picture file to masks: decoding, telling object from background, cutting out objects."""
