add_room(layouts moecheck_base)
