"""How descriptors are compared: χ², alignment, nearest codes, scale selection and diffusion."""
