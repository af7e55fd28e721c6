add_room(planner moecheck_cases moecheck_layouts moecheck_reports)
file(GLOB rule_sets CONFIGURE_DEPENDS rules/*.csv)
add_data(rules ${rule_sets})
