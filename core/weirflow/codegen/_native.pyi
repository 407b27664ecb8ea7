tile_program: object
