add_room(reports moecheck_base)
