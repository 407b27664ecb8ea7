linear_filter: object
