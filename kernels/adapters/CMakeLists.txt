add_data(adapters adapters.csv)
foreach(package moecheck_adapters moecheck_adapters/bundled)
  file(GLOB modules CONFIGURE_DEPENDS ${package}/*.py)
  add_data(adapters/${package} ${modules})
endforeach()

configure_file(moecheck-adapter ${PROJECT_BINARY_DIR}/moecheck-adapter COPYONLY)
install(PROGRAMS moecheck-adapter TYPE BIN)
