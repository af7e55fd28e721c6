add_room(reports moecheck_cases)
file(GLOB page_files CONFIGURE_DEPENDS render/page/*)
add_data(page ${page_files})
