exposures:
  - name: weekly_trading_review
    description: The dashboard that the shop's managers go through every Monday.
    type: dashboard
    url: https://bi.example.com/dashboards/trading
    owner:
      name: Trading team
      email: trading@example.com
    depends_on:
      - ref('daily_revenue')
      - ref('category_margins')
      - ref('carrier_scorecard')
