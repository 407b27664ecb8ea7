uniform: object
normal: object
truncated_normal: object
uniform_int: object
full_int: object
multinomial: object
permutation: object
