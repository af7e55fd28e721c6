add_room(reports moecheck_cases)
