"""The debates of Canada's House of Commons."""
