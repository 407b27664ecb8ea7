assertion: object
check_numerics: object
