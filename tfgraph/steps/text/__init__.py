"""Steps that turn text, chats and categories into ids, and that give tokens their labels."""
