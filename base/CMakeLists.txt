add_room(base deps::csv deps::jansson)
