set_tests_properties(emulator/aiter_history emulator/aiter_incidents emulator/aiter_objects emulator/readme
  PROPERTIES LABELS aiter)
