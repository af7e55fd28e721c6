add_room(reports moecheck_ref)
