set_tests_properties(emulator/aiter_history emulator/aiter_incidents emulator/aiter_objects emulator/readme
  PROPERTIES LABELS aiter)
# These take longest, so they start first.
set_tests_properties(emulator/gfx942 emulator/gfx950 emulator/gfx1250 PROPERTIES COST 300)
