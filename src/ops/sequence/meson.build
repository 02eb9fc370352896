core_sources += files('cells.c', 'gate_functions.c', 'operands.c', 'projection.c', 'recurrence.c', 'recurrent.c')
