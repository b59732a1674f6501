from dygrad._variant import absent_module

raise absent_module(__name__)
